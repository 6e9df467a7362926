// The API's reference, from its own OpenAPI description.

import { api } from "./api.js";
import { badge, card, h, table } from "./dom.js";

export async function docs() {
  const spec = await api("GET", "/openapi.json");
  const operations = Object.entries(spec.paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, each]) => ({ path, method, ...each })));
  const resolved = (schema) => (schema.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema);
  const kind = (schema) =>
    schema.$ref?.split("/").pop() ?? schema.enum?.join(" | ") ?? schema.anyOf?.map(kind).filter((each) => each !== "null").join(" | ") ?? (schema.items ? `list of ${kind(schema.items)}` : (schema.type ?? "any"));
  const line = (name, where, schema, words) => [h("code", name), h("small", where), kind(schema), schema.default == null ? "" : JSON.stringify(schema.default), words];

  function operation(each) {
    const bodies = each.requestBody?.content["application/json"]?.schema.anyOf.map(resolved) ?? [];
    const lines = [
      ...(each.parameters ?? []).map((one) => line(one.name, one.in, one.schema, one.description)),
      ...bodies.flatMap((body) => Object.entries(body.properties).map(([name, one]) => line(name, body.title, one, one.description))),
    ];
    const summary = h("summary", badge(each.method.toUpperCase()), " ", h("code", each.path), " ", h("small", each.summary));
    return h("details", summary, h("p", each.description), lines.length > 0 && table(["Name", "In", "Type", "Default", ""], lines));
  }
  const tags = [...new Set(operations.map((each) => each.tags[0]))];
  const intro = h("p", "Send ", h("code", "Authorization: Bearer TOKEN"), ". Bodies are JSON or YAML. The full description is ", h("a", { href: "/openapi.json" }, "openapi.json"), ".");
  return [card(null, h("h1", `labd ${spec.info.version}: REST`), intro), tags.map((tag) => card(tag, operations.filter((each) => each.tags[0] === tag).map(operation)))];
}
