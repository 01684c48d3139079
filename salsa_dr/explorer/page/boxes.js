// A box is [left, bottom, right, top].

function boxAround(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) {
    box[0] = Math.min(box[0], x);
    box[1] = Math.min(box[1], y);
    box[2] = Math.max(box[2], x);
    box[3] = Math.max(box[3], y);
  }
  return box;
}

const cornersOf = ([left, bottom, right, top]) => [[left, bottom], [right, bottom], [right, top], [left, top]];
const middleOf = ([left, bottom, right, top]) => [(left + right) / 2, (bottom + top) / 2];
const boxAt = ([x, y], width, height) => [x - width / 2, y - height / 2, x + width / 2, y + height / 2];
const holds = (box, x, y) => x >= box[0] && x <= box[2] && y >= box[1] && y <= box[3];
const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

// The box of the map that is in view, and the pixels that show it. Pixels count from the bottom left.
class Viewport {
  constructor(box, width, height) {
    Object.assign(this, { box, width, height });
    this.xStep = (box[2] - box[0]) / width;
    this.yStep = (box[3] - box[1]) / height;
  }

  toPixel(x, y) {
    return [(x - this.box[0]) / this.xStep, (y - this.box[1]) / this.yStep];
  }

  toMap(across, up) {
    return [this.box[0] + across * this.xStep, this.box[1] + up * this.yStep];
  }
}
