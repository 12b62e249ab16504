// Controls whose values are in the page's address.
import { useEffect, useRef } from "preact/hooks";
import { change, linkWith } from "../address";
import { useSession } from "../hooks";
import { Choice, Field } from "./basics";

export function TextFilter({
  label,
  name,
  value = "",
  placeholder,
}: {
  label: string;
  name: string;
  value?: string;
  placeholder?: string;
}) {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef(0);
  // The address lags behind the keys, so it must not overwrite what is being typed.
  useEffect(() => {
    if (input.current && input.current !== document.activeElement) input.current.value = value;
  }, [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  const onInput = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => change({ [name]: input.current?.value.trim(), before: null }), 200);
  };
  return (
    <Field label={label}>
      <input ref={input} type="search" name={name} placeholder={placeholder} onInput={onInput} />
    </Field>
  );
}

export function ProjectChoice({ onChange }: { onChange?: () => unknown }) {
  const { project, projects } = useSession();
  return (
    <Choice
      label="Project"
      value={project}
      options={projects}
      onPick={(name) => {
        onChange?.();
        change({ project: name, before: null, of: null, like: null });
      }}
    />
  );
}

// Each is a link to the same page without it.
export function Chips({ filters }: { filters: Record<string, string | undefined> }) {
  const given = Object.entries(filters).filter(([, value]) => value);
  if (given.length === 0) return null;
  return (
    <span class="chips">
      {given.map(([name, value]) => (
        <a href={linkWith({ [name]: null })} title="Remove this filter">
          {name}: {value} ×
        </a>
      ))}
    </span>
  );
}
