// Runs a dashboard's variables, transformations and links with Grafana's own code. See test_grafana_packages.py.

import * as data from "@grafana/data";
import { setDataSourceSrv, setRunRequest } from "@grafana/runtime";
import * as scenes from "@grafana/scenes";
import { lastValueFrom, of } from "rxjs";

const { interpolate } = scenes.sceneGraph;

// Grafana's application does this much set-up when it starts.
data.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(data.standardTransformers))].map((each) => ({ ...each, transformation: each })),
);
data.patchArrayVectorProrotypeMethods();
setRunRequest(() => of());
const fieldConfigRegistry = new data.FieldConfigOptionsRegistry(() =>
  ["unit", "links"].map((id) => ({ id, path: id, name: id, process: (value) => value, shouldApply: () => true })),
);

/** Every variable that has a query is offered `options`. */
async function open(dashboard, address, options = []) {
  setDataSourceSrv({ get: async () => ({ metricFindQuery: async () => options.map((text) => ({ text })) }) });
  const variables = dashboard.templating.list.map(({ type, name, query, multi, includeAll, allValue }) =>
    type === "textbox"
      ? new scenes.TextBoxVariable({ name, value: query })
      : new scenes.QueryVariable({ name, query, isMulti: multi, includeAll, allValue, defaultToAll: includeAll }),
  );
  const $timeRange = new scenes.SceneTimeRange(dashboard.time);
  const $variables = new scenes.SceneVariableSet({ variables });
  const scene = new scenes.EmbeddedScene({ $timeRange, $variables, body: new scenes.SceneCanvasText({ text: "" }) });
  const query = Object.fromEntries(new URL(address, "http://grafana.invalid").searchParams);
  for (const each of [$timeRange, ...variables]) each.urlSync.updateFromUrl(query);
  // A value from the address is spared when the dashboard loads, but not at the refresh after that.
  for (const variable of [...variables, ...variables]) {
    if (variable.validateAndUpdate) await lastValueFrom(variable.validateAndUpdate());
  }
  return scene;
}

/** The variables and time range of a dashboard that was opened at this address and refreshed, and its queries. */
window.openDashboard = async ([dashboard, address, options]) => {
  const scene = await open(dashboard, address, options);
  const { from, to } = scene.state.$timeRange.state.value;
  return {
    variables: Object.fromEntries(scene.state.$variables.state.variables.map(({ state }) => [state.name, state.value])),
    range: [from.valueOf(), to.valueOf()],
    queries: dashboard.panels.flatMap(({ targets }) => targets.map(({ query }) => interpolate(scene, query))),
  };
};

/** The columns of a table, given one `{column: values}` for each of its queries, and the links of its first row. */
window.showTable = async ([dashboard, address, panel, answers]) => {
  const scene = await open(dashboard, address);
  const replaceVariables = (text, scoped, format) => interpolate(scene, text, scoped, format);
  const frames = answers.map((columns) =>
    data.createDataFrame({
      fields: columns.map(([name, values]) => ({ name, values, type: name === "Time" ? "time" : undefined })),
    }),
  );
  const transformed = await lastValueFrom(data.transformDataFrame(panel.transformations ?? [], frames));
  const [frame] = data.applyFieldOverrides({
    data: transformed,
    fieldConfig: panel.fieldConfig,
    fieldConfigRegistry,
    replaceVariables,
    theme: data.createTheme(),
  });
  return {
    columns: frame.fields.map(({ name }) => name),
    links: frame.fields.flatMap((field) => field.getLinks({ valueRowIndex: 0 }).map(({ href }) => href)),
  };
};
