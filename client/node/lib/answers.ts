// Answers, and the codes that they cross as.

/** What an add found. All three are truthy, so compare with one. */
export const Added = {
  /** The key was certainly not in the filter. Of adds that race, at most one is told so. */
  New: "new",
  /** The key had been added before, or is a false positive. */
  Seen: "seen",
  /** The add had to be sent again, and its own first try may have put the key there. */
  Unknown: "unknown",
} as const;
export type Added = (typeof Added)[keyof typeof Added];

/** What is done with keys. */
export interface Op<A> {
  readonly isAdd: boolean;
  readonly answerOfCode: readonly A[];
}

export const ADD: Op<Added> = { isAdd: true, answerOfCode: [Added.Seen, Added.New, Added.Unknown] };
export const CONTAINS: Op<boolean> = { isAdd: false, answerOfCode: [false, true] };

/** The code of a call that failed alone. */
export const FAILED = 3;

/** The answers to consecutive batches, as one array. */
export function decode<A>({ answerOfCode }: Op<A>, batches: readonly string[]): A[] {
  const answers = new Array<A>(batches.reduce((count, codes) => count + codes.length, 0));
  let next = 0;
  for (const codes of batches) {
    for (let index = 0; index < codes.length; index++) {
      answers[next++] = answerOfCode[codes.charCodeAt(index)];
    }
  }
  return answers;
}
