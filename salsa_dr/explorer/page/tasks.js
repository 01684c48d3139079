// Work that takes a while: what is under way, how far it has come, and what went wrong.

// A source's answer that it cannot do what was asked. Its message is for the user.
class Refusal extends Error {}

let unfinished = 0;

// Count some work as under way until it ends, and show its failure. `data-ready` on the body is
// true when nothing is under way.
async function track(work) {
  unfinished += 1;
  document.body.dataset.ready = false;
  try {
    await work();
  } catch (error) {
    if (error.name !== "AbortError") showFailure(error);
  } finally {
    unfinished -= 1;
    document.body.dataset.ready = unfinished === 0;
  }
}

function showFailure(error) {
  const expected = error instanceof Refusal;
  byId("failure-text").textContent = expected ? error.message : `The page failed: ${error.message}`;
  byId("failure").hidden = false;
  if (!expected) console.error(error);
}

// Work that is done again whenever its inputs change. A new run stops the one before it.
class Task {
  run(inputs, work) {
    const key = JSON.stringify(inputs);
    if (key === this.key) return;
    this.stop();
    this.key = key;
    this.controller = new AbortController();
    track(() => work(this.controller.signal));
  }

  stop() {
    this.controller?.abort();
    this.key = undefined;
  }
}

function pause(milliseconds, signal) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds)).then(() => signal.throwIfAborted());
}

// Ask a source until its answer is whole, showing the progress. To stop asking stops the work.
async function askUntilDone(source, request, signal, onPending) {
  const progress = element("div.progress");
  try {
    for (;;) {
      const answer = await source.answer(request);
      signal?.throwIfAborted();
      if (answer.error) throw new Refusal(answer.error);
      if (!answer.pending) return answer;
      const { title, done, total } = answer.pending;
      fill(progress, title, element("progress", total ? { value: done, max: total } : {}));
      if (!progress.isConnected) byId("progress").append(progress);
      await onPending?.(answer);
    }
  } finally {
    progress.remove();
  }
}
