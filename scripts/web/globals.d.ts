// Types that every module of app/npuscope/web may use. Those of the API are generated from its OpenAPI document.

import type { Address, Changes } from "../../app/npuscope/web/core/address.js";
import type { ProfileApi } from "../../app/npuscope/web/core/api.js";
import type { components, paths } from "./generated/api.js";

type Under<Prefix extends string> = {
  [Path in keyof paths as Path extends `${Prefix}${infer Rest}` ? Rest : never]: paths[Path]["get"];
};
type Routes = Under<"/api/v1">;
type ProfileRoutes = Under<"/api/v1/profiles/{profile_id}">;
type Given<Values> = [NonNullable<Values>] extends [never] ? unknown : NonNullable<Values>;
type ParamsOf<Operation> = Operation extends { parameters: { path?: infer Path; query?: infer Query } }
  ? Given<Path> & Given<Query> & object
  : never;
type ReplyOf<Operation> = Operation extends { responses: { 200: { content: { "application/json": infer Body } } } }
  ? Body
  : never;

declare global {
  type Api<Name extends keyof components["schemas"]> = components["schemas"][Name];
  type Page<Item> = { items: Item[]; total: number; next: string | null };
  type ItemOf<List> = List extends Page<infer Item> ? Item : never;

  type Route = keyof Routes;
  type Params<R extends Route> = ParamsOf<Routes[R]>;
  type Reply<R extends Route> = ReplyOf<Routes[R]>;
  type ProfileRoute = keyof ProfileRoutes;
  type ProfileParams<R extends ProfileRoute> = Omit<ParamsOf<ProfileRoutes[R]>, "profile_id">;
  type ProfileReply<R extends ProfileRoute> = ReplyOf<ProfileRoutes[R]>;

  /** One stay at one address. `signal` ends when the user leaves. */
  interface Visit {
    address: Address;
    signal: AbortSignal;
    /** The part of the top bar that says where the user is. */
    place: HTMLElement;
    main: HTMLElement;
    reload: () => unknown;
  }

  /** What a view of a ready profile is given. */
  interface Context {
    profile: Api<"Profile">;
    counts: Api<"Counts">;
    api: ProfileApi;
    address: Address;
    signal: AbortSignal;
    /** A link to a place in another view of this profile. */
    to: (view: string, params?: Changes) => string;
  }
}
