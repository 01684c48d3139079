// A map of three axes, seen from a direction and flattened onto the page.

const FIRST_TURN = [-0.6, 0.45]; // about the upright axis, and up from the floor, in radians
const CAMERA_BOX = [-1, -1, 1, 1]; // holds the map from any direction

class Camera {
  constructor(axes, [around, up]) {
    this.axes = axes;
    this.middle = axes.map(({ range }) => (range[0] + range[1]) / 2);
    const radius = Math.hypot(...axes.map(({ range }) => range[1] - range[0])) / 2;
    const [cos, sin] = [Math.cos(around) / radius, Math.sin(around) / radius];
    this.right = [cos, -sin, 0];
    this.upward = [sin * Math.sin(up), cos * Math.sin(up), Math.cos(up) / radius];
  }

  flatten(x, y, z) {
    const { middle } = this;
    const along = (way) => (x - middle[0]) * way[0] + (y - middle[1]) * way[1] + (z - middle[2]) * way[2];
    return [along(this.right), along(this.upward)];
  }

  flattenPoints(points) {
    const [x, y] = [0, 1].map(() => new Float64Array(points.x.length));
    for (let n = 0; n < x.length; n++) [x[n], y[n]] = this.flatten(points.x[n], points.y[n], points.z[n]);
    return { ...points, x, y };
  }

  // Return the edges of the box around the map, and the axes' names at the ends of three of them.
  cage() {
    const corner = (bits) => this.flatten(...this.axes.map(({ range }, n) => range[(bits >> n) & 1]));
    const pairs = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((bits) => [1, 2, 4].filter((bit) => !(bits & bit)).map((bit) => [bits, bits | bit]));
    const names = this.axes.map(({ name }, n) => {
      const [x, y] = corner(1 << n);
      return { x, y, text: name };
    });
    return { edges: pairs.map((ends) => lineBetween(...ends.map(corner))), names };
  }
}

const lineBetween = ([x0, y0], [x1, y1]) => ({ x0, y0, x1, y1 });
