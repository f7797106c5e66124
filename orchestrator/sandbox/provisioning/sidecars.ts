import { assertNoValidationErrors } from "../../platform/errors.ts";
import type { Backend, ImageSource, SandboxSpec } from "../backend.ts";
import type { Composition, Sidecar } from "../composition.ts";
import type { ImageRequest, NamedImages } from "./images/named-images.ts";
import { listRequests, type SandboxDemand, type SandboxRequest } from "./request.ts";
import { createDefaultSpec } from "./spec.ts";

function createImageRequest({ name }: SandboxRequest, sidecar: Sidecar<ImageSource>): ImageRequest {
  return { name: `${name} (service ${sidecar.name})`, image: sidecar.image, isSidecar: true };
}

/** Returns the image of the sandbox, followed by those of its sidecars. */
export function listImageRequests(request: SandboxRequest): ImageRequest[] {
  return [request, ...(request.composition?.sidecars ?? []).map((sidecar) => createImageRequest(request, sidecar))];
}

/** Returns the request's composition with its images, whose leases are added to `leases`. */
export async function resolveComposition(
  request: SandboxRequest,
  backend: Backend,
  images: NamedImages,
  leases: DisposableStack,
): Promise<Composition<SandboxSpec> | undefined> {
  if (!request.composition) return undefined;
  const sidecars: Sidecar<SandboxSpec>[] = [];
  for (const sidecar of request.composition.sidecars) {
    const { image } = leases.use(await images.leaseImage(createImageRequest(request, sidecar)));
    sidecars.push({
      ...sidecar,
      image: { ...createDefaultSpec(backend, image), services: true, canElevate: request.canElevate },
    });
  }
  return { ...request.composition, sidecars };
}

function describeUnsupportedFeature(
  { composition, allowedHosts }: SandboxRequest,
  backend: Backend,
  isOnline: boolean,
) {
  if (composition && !backend.runsSidecars) {
    const names = composition.sidecars.map(({ name }) => name).join(", ");
    return names ? `Compose sidecars (${names})` : "the volumes, tmpfs and host names of a Compose file";
  }
  if (allowedHosts && isOnline && !backend.hasGateway) return "allowed_hosts, or a network_mode for one phase";
  return undefined;
}

/** Throws `InputError`, naming each request whose sidecars or allowlist the backend cannot provide. */
export function assertBackendSupport(demand: SandboxDemand, backend: Backend): void {
  const problems = listRequests(demand).flatMap((request) => {
    const feature = describeUnsupportedFeature(request, backend, demand.options.network !== "none");
    return feature
      ? `${request.name}: ${backend.name} does not support ${feature}. Use --sandbox docker, or leave the task out.`
      : [];
  });
  assertNoValidationErrors(problems);
}
