import { getErrorMessage, InputError } from "../../../platform/errors.ts";
import { resolvePackagePath } from "../../../platform/package.ts";
import type { Image, SandboxProcess, SandboxSpec } from "../../backend.ts";
import { PublicNetwork, RelayError } from "../../network/public.ts";
import { startComposition } from "./composition/launch.ts";
import { buildImage, type ImageContext } from "./images/images.ts";
import { startContainer } from "./launch.ts";
import { buildJoinedOptions, buildRelayOptions } from "./relay-options.ts";

function getRemoteHosts(address: string): string[] {
  if (/^(unix|npipe):/.test(address)) return [];
  return [new URL(address.includes("://") ? address : `tcp://${address}`).hostname.replace(/^\[|\]$/g, "")];
}

/**
 * Starts sandboxes in the network namespace of a relay container that has no network. The relay uses the sandbox's
 * image, to avoid a download, or Proctor's image if the sandbox's has no Python.
 */
export function createPublicSandboxLauncher(
  context: ImageContext,
): (spec: SandboxSpec, argv: string[]) => Promise<SandboxProcess> {
  const { engine, host } = context;
  const incompatibleImageIds = new Set<string>();
  let network: PublicNetwork | undefined;
  let fallbackImage: Promise<Image> | undefined;

  const startWithRelayImage = (spec: SandboxSpec, argv: string[], image: Image): Promise<SandboxProcess> => {
    network ??= new PublicNetwork(host, getRemoteHosts(engine.address));
    const { composition } = spec;
    const relaySpec = { ...spec, image };
    if (composition) return startComposition({ engine, network, spec, relaySpec, composition, argv });
    return network.startSandbox(spec, {
      startRelay: (command) => startContainer(engine, buildRelayOptions(relaySpec, command)),
      startSandbox: ({ id }, env) => startContainer(engine, buildJoinedOptions(engine, spec, argv, id, env)),
    });
  };

  return async (spec, argv) => {
    if (!incompatibleImageIds.has(spec.image.id)) {
      try {
        return await startWithRelayImage(spec, argv, spec.image);
      } catch (error) {
        if (!(error instanceof RelayError)) throw error;
        incompatibleImageIds.add(spec.image.id);
      }
    }
    fallbackImage ??= buildImage(context, { buildDirectory: resolvePackagePath("sandbox-images/python") }).catch(
      (error) => {
        fallbackImage = undefined;
        const [reason] = getErrorMessage(error).split("\n");
        throw new InputError(`The network's relay needs Python, which ${spec.image.name} lacks. ${reason}`);
      },
    );
    return startWithRelayImage(spec, argv, await fallbackImage);
  };
}
