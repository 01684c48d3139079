// A long list of cards, of which only those near the window are asked for.

const CARDS_IN_A_PAGE = 24;
const MOST_LISTED = 24_000;

// `request` has the selection and the order. The pages stop loading when `signal` is aborted.
function rowList(app, request, count, signal) {
  const { molecules, layers } = app.meta;
  const lines = app.briefColumns.length + (layers.length > 1);
  const cardHeight = 34 + (molecules ? 96 : 0) + 16 * lines;
  const listed = Math.min(count, MOST_LISTED);

  const load = async (page) => {
    const start = CARDS_IN_A_PAGE * pages.indexOf(page);
    const listing = await app.ask("list", { ...request, start, limit: CARDS_IN_A_PAGE }, signal);
    const wanted = { rows: Array.from(listing.rows), columns: app.briefColumns, drawings: true };
    const { rows } = await app.ask("rows", wanted, signal);
    fill(page, rows.map((record) => briefCard(app, record)));
  };
  const watcher = new IntersectionObserver(
    (changes) => {
      for (const { target } of changes.filter((change) => change.isIntersecting)) {
        watcher.unobserve(target);
        track(() => load(target));
      }
    },
    { root: byId("panel-body"), rootMargin: "400px" },
  );
  signal.addEventListener("abort", () => watcher.disconnect());

  const pages = Array.from({ length: Math.ceil(listed / CARDS_IN_A_PAGE) }, (_, n) => {
    const cards = Math.min(CARDS_IN_A_PAGE, listed - n * CARDS_IN_A_PAGE);
    return element("div.cards", { style: { gridTemplateRows: `repeat(${Math.ceil(cards / 2)}, ${cardHeight}px)` } });
  });
  if (pages.length) track(() => load(pages[0]));
  for (const page of pages.slice(1)) watcher.observe(page);
  return [...pages, count > listed && element("p.note", `The list ends after ${counted(listed)} rows. Saving gives all of them.`)];
}
