import type { CallToolResult, JsonSchemaType, Tool } from "@modelcontextprotocol/client";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/client/validators/ajv";
import { getErrorMessage } from "../../platform/errors.ts";
import { MAX_OUTPUT_BYTES, truncateText } from "../../sandbox/shell/output.ts";
import type { Observation, ObservedImage } from "../../trajectory/events.ts";
import { encodeImageFile } from "../actions/image-file.ts";

/** The keywords by which a schema can accept keys outside its `properties`. */
const OPEN_SCHEMA_KEYWORDS = ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"];

/** Returns the problem if `args` does not fit the tool. Most servers would ignore a misspelled optional parameter. */
export function validateToolArguments({ inputSchema }: Tool, args: Record<string, unknown>): string | undefined {
  const { properties } = inputSchema;
  const isClosed = properties && !OPEN_SCHEMA_KEYWORDS.some((keyword) => inputSchema[keyword]);
  const unknownKey = isClosed ? Object.keys(args).find((key) => !Object.hasOwn(properties, key)) : undefined;
  if (unknownKey !== undefined)
    return `"${unknownKey}" is unknown (the parameters are: ${Object.keys(properties ?? {}).join(", ") || "none"})`;
  try {
    return new AjvJsonSchemaValidator().getValidator(inputSchema as JsonSchemaType)(args).errorMessage;
  } catch {
    // The schema cannot be compiled, so only the server checks the arguments.
    return undefined;
  }
}

/** An observation holds one image, so the result's last one is kept. */
export function convertToolResult({ content, structuredContent, isError }: CallToolResult): Observation {
  const lastImage = content.findLast(({ type }) => type === "image");
  let image: ObservedImage | undefined;
  const parts = content.map((block) => {
    if (block.type === "text") return block.text;
    if (block.type === "resource_link") return `[resource: ${block.uri}]`;
    if (block.type === "resource")
      return "text" in block.resource ? block.resource.text : `[binary resource: ${block.resource.uri}]`;
    try {
      if (block === lastImage) image = encodeImageFile("The image", Buffer.from(block.data, "base64"));
    } catch (error) {
      return `[${getErrorMessage(error)}]`;
    }
    return block === lastImage && image ? "[image]" : `[${block.mimeType} content left out]`;
  });
  if (structuredContent !== undefined && !content.some(({ type }) => type === "text"))
    parts.push(JSON.stringify(structuredContent));
  return {
    observation: isError ? "error" : "mcp",
    content: truncateText(parts.join("\n"), MAX_OUTPUT_BYTES),
    extras: image ? { image } : {},
  };
}
