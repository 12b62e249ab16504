// Prints src/types.ts, made from a server's OpenAPI description. Its one argument is the file of a saved login to that
// server. `./dev web-types` runs it.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import generate, { astToString } from "openapi-typescript";
import prettier from "prettier";

const HEADER = "// The types of the API's answers. Do not edit: `./dev web-types` generates them from openapi.json.\n";

const { server, token } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const response = await fetch(`${server}/api/v1/openapi.json`, { headers: { Authorization: `Bearer ${token}` } });
if (!response.ok) throw new Error(`the server answered ${response.status}`);

// The page needs only the named schemas. The routes would make the file several times as long.
const { openapi, info, components } = await response.json();
const options = { alphabetize: true, rootTypes: true, rootTypesNoSchemaPrefix: true };
const types = await generate({ openapi, info, components }, options);
const source = HEADER + astToString(types, { formatOptions: { removeComments: true } });

const filepath = fileURLToPath(new URL("src/types.ts", import.meta.url));
process.stdout.write(await prettier.format(source, { ...(await prettier.resolveConfig(filepath)), filepath }));
