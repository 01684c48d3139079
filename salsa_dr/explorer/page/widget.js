// The notebook's side of the widget. It shows the page in a frame of its own, and passes messages
// between that frame and the kernel.

function render({ model, el }) {
  const frame = document.createElement("iframe");
  frame.title = "Map";
  frame.sandbox = "allow-scripts allow-downloads allow-popups allow-popups-to-escape-sandbox";
  frame.style = `width: 100%; height: ${model.get("height")}px; border: 1px solid #e1e6ed; box-sizing: border-box`;
  frame.srcdoc = model.get("_page");
  const view = Math.random(); // one widget may be shown in several cells

  const toKernel = ({ source, data }) => source === frame.contentWindow && model.send({ ...data, view });
  const toFrame = (message, [bytes]) => {
    if (message.view !== view) return;
    const buffer = bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength);
    frame.contentWindow?.postMessage({ number: message.number, buffer }, "*", [buffer]);
  };
  addEventListener("message", toKernel);
  model.on("msg:custom", toFrame);
  el.append(frame);
  return () => {
    removeEventListener("message", toKernel);
    model.off("msg:custom", toFrame);
  };
}

export default { render };
