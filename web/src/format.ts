// Amounts and times, as the CLI writes them. What is not known is a dash, and never zero.
import type { Amounts, Status } from "./types";

export const UNKNOWN = "–";
export const GIGABYTE = 2 ** 30;

const formats = [3, 2, 1, 0].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }));

export function amount(value: number | null): string {
  if (value === null) return UNKNOWN;
  if (value > 0 && value < 0.0005) return "<0.001";
  return formats[value >= 100 ? 3 : value >= 10 ? 2 : value >= 1 ? 1 : 0]!.format(Math.max(value, 0));
}

export function size(bytes: number | null): string {
  if (bytes === null) return UNKNOWN;
  const step = Math.max(1, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  return bytes === 0 ? "0" : amount(bytes / 1024 ** step) + ["", "KB", "MB", "GB", "TB"][step];
}

export const fraction = (percent: number | null): number | null => (percent === null ? null : percent / 100);
export const watts = (value: number | null): string => (value === null ? UNKNOWN : `${amount(value)}W`);

export function energy(kilowattHours: number): string {
  return kilowattHours >= 1 ? `${amount(kilowattHours)}kWh` : `${amount(kilowattHours * 1000)}Wh`;
}

export function money(dollars: number | null): string {
  if (dollars === null) return UNKNOWN;
  if (dollars > 0 && dollars < 0.005) return "<$0.01";
  return dollars.toLocaleString("en", { style: "currency", currency: "USD" });
}

export const price = (dollars: number): string =>
  dollars > 0 && dollars < 0.1 ? `$${dollars.toFixed(4)}` : money(dollars);

export function span(milliseconds: number): string {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const parts = [
    [Math.floor(seconds / 86400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "m"],
    [seconds % 60, "s"],
  ] as const;
  const first = parts.findIndex(([count]) => count > 0);
  return first < 0
    ? "0s"
    : parts
        .slice(first, first + 2)
        .map(([count, unit]) => (count ? count + unit : ""))
        .join("");
}

export const between = (from: string, to: string | null): string =>
  span((to ? Date.parse(to) : Date.now()) - Date.parse(from));
export const ago = (time: string): string => `${between(time, null)} ago`;
export const fromNow = (time: string): string => `in ${span(Date.parse(time) - Date.now())}`;
export const moment = (time: string): string =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const counted = (count: number, noun: string): string => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
export const isFinal = (status: Status): boolean => ["done", "failed", "terminated"].includes(status);

export function sum(values: (number | null)[]): number | null {
  return values.includes(null) ? null : values.reduce<number>((all, each) => all + (each ?? 0), 0);
}

export const RESOURCES: { key: keyof Amounts; label: string; noun: string; text: (value: number | null) => string }[] =
  [
    { key: "gpus", label: "GPUs", noun: "GPUs", text: amount },
    { key: "cpus", label: "Cores", noun: "cores", text: amount },
    { key: "memory_bytes", label: "Memory", noun: "of memory", text: size },
  ];
