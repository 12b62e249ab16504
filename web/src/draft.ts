// The text of a new run. Its edits outlive a reload or a visit to another page, but not the tab or a logout, since
// they may hold the values of variables.
import { useState } from "preact/hooks";

export interface Draft {
  text: string;
  isEdited: boolean;
  edit: (text: string) => void;
  discard: () => void;
  copyTo: (name: string) => void;
}

const keyOf = (name: string): string => `inspan.draft ${name}`;

// Each starting point, such as an earlier run, has a draft of its own under `name`.
export function useDraft(name: string, original: string): Draft {
  const key = keyOf(name);
  const [, setChanges] = useState(0);
  const redraw = () => setChanges((changes) => changes + 1);
  const edited = sessionStorage.getItem(key);
  return {
    text: edited ?? original,
    isEdited: edited !== null,
    edit: (text) => {
      sessionStorage.setItem(key, text);
      redraw();
    },
    discard: () => {
      sessionStorage.removeItem(key);
      redraw();
    },
    copyTo: (other) => sessionStorage.setItem(keyOf(other), edited ?? original),
  };
}
