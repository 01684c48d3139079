// The map as it is on the screen, beside its whole legend, as a PNG.

async function saveSnapshot(app) {
  const map = app.map.plot.picture();
  const legend = await legendImage(app.meta.title);
  const zoom = devicePixelRatio;
  const canvas = element("canvas", { width: map.width + zoom * legend.width, height: Math.max(map.height, zoom * legend.height) });
  const context = canvas.getContext("2d");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(map, 0, 0);
  context.drawImage(legend, map.width, 0, zoom * legend.width, zoom * legend.height);
  download("map.png", await new Promise((resolve) => canvas.toBlob(resolve)));
}

// The browser lays out a copy of the legend, without its controls, inside an SVG image.
async function legendImage(title) {
  const copy = element("div.printed", element("h1", title), [...byId("legend").children].map((child) => child.cloneNode(true)));
  document.body.append(copy);
  const size = { width: copy.offsetWidth, height: copy.offsetHeight + 20 };
  const frame = svg("foreignObject", size);
  frame.append(byId("style").cloneNode(true), copy);
  const picture = svg("svg", size);
  picture.append(frame);
  return imageOf(picture);
}
