import { InputError } from "../platform/errors.ts";

/** The ids of a dataset's rows so far. Two rows with one id would share a record. */
export class UniqueIds {
  readonly #locationsById = new Map<string, string>();

  /** Throws `InputError` if `id` is already registered. `description` names the id in that message. */
  registerId(id: string | number, location: string, description = `id ${id}`): void {
    const firstLocation = this.#locationsById.get(String(id));
    if (firstLocation !== undefined)
      throw new InputError(`${location}: duplicate ${description}, first at ${firstLocation}.`);
    this.#locationsById.set(String(id), location);
  }
}
