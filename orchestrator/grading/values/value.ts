/** Plain Python data. An int is a `bigint`, a float a `number`, bytes a `Buffer` and a list an array. */
export type PythonValue = null | boolean | bigint | number | string | Buffer | PythonValue[] | TaggedValue;

export type TaggedValue =
  | { type: "tuple" | "set"; items: PythonValue[] }
  | { type: "dict"; entries: [PythonValue, PythonValue][] }
  | { type: "complex"; real: number; imaginary: number }
  /** A placeholder for a value that exceeds the transfer size limit. */
  | { type: "large"; bytes: number; digest: Buffer }
  /** An opaque object, with its items if it is iterable. It equals nothing. */
  | { type: "object"; name: string; items?: PythonValue[] };

export function isTaggedValue(value: PythonValue): value is TaggedValue {
  return typeof value === "object" && value !== null && "type" in value;
}

/** The name of the value's Python type. */
export function getPythonType(value: PythonValue): string {
  if (typeof value !== "object")
    return { boolean: "bool", bigint: "int", number: "float" }[typeof value as string] ?? "str";
  if (value === null) return "NoneType";
  return isTaggedValue(value) ? value.type : Array.isArray(value) ? "list" : "bytes";
}

/** The items of a list or a tuple. */
export function getSequenceItems(value: PythonValue): PythonValue[] | undefined {
  if (Array.isArray(value)) return value;
  return isTaggedValue(value) && value.type === "tuple" ? value.items : undefined;
}

/** Returns the items that iterating over `value` yields. */
export function getIterableItems(value: PythonValue): PythonValue[] | undefined {
  if (typeof value === "string" || Array.isArray(value)) return [...value];
  if (!isTaggedValue(value)) return undefined;
  return value.type === "dict" ? value.entries.map(([key]) => key) : "items" in value ? value.items : undefined;
}

/** A bool, int or float as a float. */
export function convertToFloat(value: PythonValue): number | undefined {
  return typeof value === "object" || typeof value === "string" ? undefined : Number(value);
}

/** Whether `value` is or contains an opaque object. */
export function hasOpaqueObject(value: PythonValue): boolean {
  if (getPythonType(value) === "object") return true;
  if (typeof value === "string") return false;
  return (isTaggedValue(value) && value.type === "dict" ? value.entries.flat() : (getIterableItems(value) ?? [])).some(
    hasOpaqueObject,
  );
}
