// A task's YAML as the fields of a form. The text is the only copy, so the two cannot differ.
import { isMap, isScalar, isSeq, parseDocument, type Document } from "yaml";

export interface TaskField {
  label: string;
  path: string[];
  placeholder?: string;
  hint?: string;
  lines?: boolean; // a list, with an entry on each line
}

// The server reads values as they are typed, and so must this.
export const readTask = (text: string): Document => parseDocument(text, { schema: "failsafe" });

export const isEditable = (task: Document): boolean =>
  task.errors.length === 0 && (task.contents === null || isMap(task.contents));

// The entries of `files` and `repos`, as text that can be compared. It is empty for a task that has none.
export function uploadsOf(task: Document): string {
  const lists = isEditable(task) ? ["files", "repos"].map((key) => task.get(key)) : [];
  return lists.some((list) => isSeq(list) && list.items.length > 0) ? JSON.stringify(lists) : "";
}

// A line that ends in a backslash goes on in the next.
const BREAK = /(?<!\\)\n/;

const lineIn = (node: unknown): string | null =>
  isScalar(node) && !String(node.value).includes("\n") ? String(node.value) : null;

// Null where the YAML has something that the field cannot show.
export function valueOf(task: Document, field: TaskField): string | null {
  if (!isEditable(task)) return null;
  const parent = task.get(field.path[0], true);
  if (field.path.length > 1 && parent !== undefined && !isMap(parent) && lineIn(parent) !== "") return null;
  const node = task.getIn(field.path, true);
  if (node === undefined) return "";
  if (!field.lines || !isSeq(node)) return lineIn(node);
  const lines = node.items.map((item) =>
    isScalar(item) && !BREAK.test(String(item.value)) ? String(item.value) : null,
  );
  return lines.includes(null) ? null : lines.join("\n");
}

export function withValue(text: string, field: TaskField, value: string): string {
  const task = readTask(text);
  const [first, second] = field.path;
  if (second && !isMap(task.get(first, true))) task.set(first, task.createNode({}));
  if (value.trim() !== "")
    task.setIn(
      field.path,
      task.createNode(field.lines ? value.split(BREAK).filter((line) => line.trim()) : value.trim()),
    );
  else if (task.hasIn(field.path)) task.deleteIn(field.path);
  const parent = task.contents && task.get(first, true);
  if (isMap(parent) && parent.items.length === 0) task.delete(first);
  return task.toString({ lineWidth: 0 });
}
