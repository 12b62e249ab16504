// The controls that search a log, and step through the matches or the errors.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { amount } from "../format";
import { Notice } from "../parts/basics";
import type { LogSource } from "./excerpt";
import { useSearch, type Question } from "./search";

interface Props {
  source: LogSource;
  onMatch: (offset: number) => void;
  children: ComponentChildren;
}

export function Finder({ source, onMatch, children }: Props) {
  const [step, setStep] = useState<{ question?: Question; index: number }>({ index: 0 });
  const { question, index } = step;
  const [text, setText] = useState("");
  const { offsets, isComplete, isSearching, progress, error } = useSearch(source, question, index);
  const offset = offsets[index];
  useEffect(() => {
    if (offset !== undefined) onMatch(offset);
  }, [step, offset]);
  const move = (by: number) => setStep({ question, index: index + by });
  const hasNext = index + 1 < offsets.length;
  const search = (event: JSX.TargetedEvent) => {
    event.preventDefault();
    if (question && "grep" in question && question.grep === text && (hasNext || isSearching)) move(Number(hasNext));
    else setStep({ question: text ? { grep: text, ignore_case: text === text.toLowerCase() } : undefined, index: 0 });
  };
  const onInput = ({ currentTarget: { value } }: JSX.TargetedEvent<HTMLInputElement>) => {
    setText(value);
    if (!value) setStep({ index: 0 });
  };
  const noun = question && "errors" in question ? "Error" : "Match";
  return (
    <>
      <form class="log-tools" role="search" onSubmit={search}>
        <input
          type="search"
          name="grep"
          aria-label="Search the whole log"
          placeholder="Search the whole log"
          enterkeyhint="search"
          value={text}
          onInput={onInput}
        />
        <button type="button" onClick={() => setStep({ question: { errors: true }, index: 0 })}>
          First error
        </button>
        {children}
      </form>
      {question && !error && (
        <div class="log-tools">
          <span role="status">
            {offsets.length > 0
              ? `${noun} ${amount(index + 1)} of ${amount(offsets.length)}${isComplete ? "" : " or more"}`
              : isComplete
                ? `No ${noun.toLowerCase()} was found in the log`
                : "Searching…"}
          </span>
          {(offsets.length > 1 || (offsets.length > 0 && !isComplete)) && (
            <>
              <button class="plain" disabled={index === 0} onClick={() => move(-1)}>
                Previous
              </button>
              <button class="plain" disabled={!hasNext} onClick={() => move(1)}>
                Next
              </button>
            </>
          )}
          {isSearching && <progress aria-label="Searched so far" value={progress || 0} />}
        </div>
      )}
      <Notice tone="bad" text={error} />
    </>
  );
}
