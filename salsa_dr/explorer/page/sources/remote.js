// The sources that have Python behind them: the server, and a notebook's kernel.
//
// A source has `answer(request)`, which explorer/session.py describes, and `download(saved)`.

const ARRAY_TYPES = {
  uint8: Uint8Array,
  int8: Int8Array,
  uint32: Uint32Array,
  float32: Float32Array,
  float64: Float64Array,
};

// Read what explorer/messages.py wrote: the length of some JSON, that JSON, and its arrays.
function decodeAnswer(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const text = new TextDecoder().decode(new Uint8Array(buffer, 4, length));
  return JSON.parse(text, (_, value) => {
    const isArray = typeof value?.offset === "number" && value.$array;
    return isArray ? new ARRAY_TYPES[value.$array](buffer, 4 + length + value.offset, value.length) : value;
  });
}

class ServerSource {
  async answer(request) {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch("ask", { method: "POST", headers, body: JSON.stringify(request) }).catch(() => {
      throw new Refusal("The server does not answer. Run salsa-dr explore again, and open the address that it prints.");
    });
    if (!response.ok) throw new Refusal(`The server refused the request: ${await response.text()}`);
    return decodeAnswer(await response.arrayBuffer());
  }

  download({ file, name }) {
    element("a", { href: `file/${file}`, download: name }).click();
  }
}

// The page is in a frame, and widget.js passes its messages to the kernel and back.
class KernelSource {
  constructor() {
    this.waiting = new Map();
    this.sent = 0;
    addEventListener("message", ({ source, data }) => {
      if (source !== parent) return;
      this.waiting.get(data.number)?.(decodeAnswer(data.buffer));
      this.waiting.delete(data.number);
    });
  }

  answer(request) {
    const number = ++this.sent;
    parent.postMessage({ number, request: JSON.stringify(request) }, "*");
    return new Promise((resolve) => this.waiting.set(number, resolve));
  }

  async download({ file, name }) {
    const { content } = await askUntilDone(this, { ask: "file", file });
    download(name, new Blob([content]));
  }

  // Tell the kernel which rows the widget's `selection` stands for.
  publish(lassoed) {
    parent.postMessage({ lassoed: JSON.stringify(lassoed) }, "*");
  }
}
