/** A model's weights and tensors, the largest first. */

import { h } from "../../core/dom.js";
import { bytes, words } from "../../core/format.js";
import { card, muted, pathName } from "../../ui/content.js";
import { link, searchField, select } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { empty } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";

const ROLES = /** @type {const} */ (["", "weight", "variable", "input", "output", "intermediate", "workspace"]);
const ROWS_A_PAGE = 25;

/** @param {Context} context @param {Api<"ModelAccount">} model */
export function tensorCard({ api, address, signal, to }, model) {
  const filter = () => ({ model: model.graph, role: address.choice("role", ROLES) || null, name: address.text("q") });
  /** @type {PagedTable<Api<"Tensor">>} */
  const list = new PagedTable(signal, {
    columns: [
      {
        title: "Tensor",
        kind: "name",
        sort: "name",
        cell: ({ name, graph, node }) => link(pathName(name), to("graph", { graph, node })),
      },
      { title: "Size", kind: "number", sort: "size_bytes", cell: (tensor) => bytes(tensor.size_bytes) },
      { title: "Role", sort: "role", cell: (tensor) => words(tensor.role) },
      {
        title: "Type and shape",
        cell: ({ data_type, format, shape }) =>
          data_type && muted(`${data_type.replace("DT_", "")} ${format} [${shape?.replaceAll(",", ", ")}]`),
      },
      { title: "Read by", kind: "name", cell: (tensor) => tensor.reader },
      {
        title: "Plan",
        cell: ({ pool, lifetime }) => pool !== null && link("Show", to("memory", { pool, buffer: lifetime })),
        known: (tensor) => tensor.pool,
      },
    ],
    sort: "-size_bytes",
    load: (page, signal) => api.get("/tensors", { ...filter(), limit: ROWS_A_PAGE, ...page }, signal),
    empty: () => empty("No tensors"),
  });
  /** @param {Record<string, string>} changes */
  const refilter = (changes) => {
    address.update(changes);
    list.reload();
  };
  const controls = h(
    "div",
    "row",
    select(
      "Role",
      ROLES.map((role) => [role, role ? words(role) : "Every role"]),
      address.choice("role", ROLES),
      (role) => refilter({ role }),
    ),
    searchField("Filter tensors", address.text("q"), (q) => refilter({ q })),
    tableDownloads((format) => api.url("/tensors.{format}", { ...filter(), sort: list.sort, format })),
  );
  return card("Tensors and weights", controls, list.element);
}
