// Rows that are too many for spots, painted as an image with a dot for each mark.

const RARE_SHARE = 0.1; // a class with less of the rows gets wider dots

// Add up the marks over each pixel. Of its classes, a pixel takes the one that has the greatest share
// of its own rows there, so a common class does not bury a rare one.
function accumulate(batches, viewport, coloring) {
  const { width, height, box, xStep, yStep } = viewport;
  const [counts, known, totals, claims] = [0, 1, 2, 3].map(() => new Float32Array(width * height));
  const paints = new Uint8Array(width * height);
  const rowsOfPaint = paintTotals(batches, coloring);
  const all = sum(rowsOfPaint);
  const dot = all > 25_000 ? 2 : 3;
  for (const { layer, x, y, value, count, cell } of batches) {
    for (let n = 0; n < x.length; n++) {
      const rows = count ? count[n] : 1;
      const paint = coloring.paintOf(layer, value?.[n]);
      const claim = paint === MISSING_PAINT ? 1e-30 : rows / rowsOfPaint[paint];
      const side = paint !== MISSING_PAINT && rowsOfPaint[paint] < RARE_SHARE * all ? 3 : dot;
      const halfWidth = (cell ? cell[0] / xStep : side) / 2;
      const halfHeight = (cell ? cell[1] / yStep : side) / 2;
      const across = (x[n] - box[0]) / xStep;
      const up = (y[n] - box[1]) / yStep;
      const left = Math.max(0, Math.round(across - halfWidth));
      const right = Math.min(width, Math.round(across + halfWidth));
      const top = Math.min(height, Math.round(up + halfHeight));
      for (let line = Math.max(0, Math.round(up - halfHeight)); line < top; line++) {
        for (let pixel = line * width + left; pixel < line * width + right; pixel++) {
          counts[pixel] += rows;
          if (paint === NUMBER_PAINT) {
            known[pixel] += rows;
            totals[pixel] += rows * value[n];
          }
          if (paints[pixel] === paint) {
            claims[pixel] += claim;
          } else if (claim > claims[pixel]) {
            paints[pixel] = paint;
            claims[pixel] = claim;
          }
        }
      }
    }
  }
  return { counts, known, totals, paints };
}

// Return the scale of a density, from one row to the most. It is bent so that a typical row's dot
// is a little past the middle, however uneven the map is.
function densityScale(counts) {
  let [most, rows, logarithms] = [1, 0, 0];
  for (let pixel = 0; pixel < counts.length; pixel++) most = Math.max(most, counts[pixel]);
  for (let pixel = 0; pixel < counts.length; pixel += 7) {
    rows += counts[pixel];
    if (counts[pixel]) logarithms += counts[pixel] * Math.log(counts[pixel]);
  }
  const power = clamp(Math.log(0.55) / (logarithms / rows - Math.log(most + 1)) || 1, 0.1, 1);
  const shareOf = (count) => ((count - 1) / (most - 1)) ** power;
  const common = Float32Array.from({ length: 2048 }, (_, count) => shareOf(count)); // powers are slow
  return {
    most,
    middle: 1 + (most - 1) * 0.5 ** (1 / power),
    shareOf: (count) => common[count] ?? shareOf(count),
  };
}

// Paint a tier over what `pixels` has, as red, green, blue and opacity from the bottom left.
// Return the key to its density, if that is what its colours show.
function paintRaster(pixels, { batches, faint }, viewport, coloring) {
  const { counts, known, totals, paints } = accumulate(batches, viewport, coloring);
  const plain = faint || !batches.some(({ layer, value }) => layer || value);
  const density = plain && { ramp: faint ? BACKDROP_RAMP : DENSITY_RAMP, ...densityScale(counts) };
  const solid = [];
  for (let pixel = 0; pixel < counts.length; pixel++) {
    if (!counts[pixel]) continue;
    const paint = paints[pixel];
    let channels;
    if (plain) channels = density.ramp.at(density.shareOf(counts[pixel]));
    else if (paint === NUMBER_PAINT) channels = coloring.channelsOfNumber(totals[pixel] / known[pixel]);
    else channels = solid[paint] ??= channelsOf(coloring.colorOf(paint));
    pixels[4 * pixel] = channels[0];
    pixels[4 * pixel + 1] = channels[1];
    pixels[4 * pixel + 2] = channels[2];
    pixels[4 * pixel + 3] = 255;
  }
  return density;
}
