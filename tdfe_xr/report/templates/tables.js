// DataTables takes titles and cells for HTML, so each is escaped.
const escaped = jQuery.fn.dataTable.util.escapeHtml;

function decimal(value) {
  const size = Math.abs(value);
  if (size && size < 0.001) return value.toExponential(1);
  return size && size < 999.5 ? value.toPrecision(3) : value.toLocaleString("en");
}

function column({ title, type }, cells) {
  const isText = type === "text";
  const useGrouping = type === "whole" && cells.some((value) => Math.abs(value) > 2100); // not for years
  const shown = { text: escaped, number: decimal, whole: new Intl.NumberFormat("en", { useGrouping }).format }[type];
  return {
    title: escaped(title),
    type: isText ? "string" : "num",
    searchable: type !== "number",
    orderSequence: ["asc", "desc"],
    render(value, use) {
      if (value === null) return "";
      if (use === "display") return shown(value);
      if (use !== "filter") return value;
      // The search decodes what it is given as HTML, if that has an ampersand.
      return isText ? (value.includes("&") ? escaped(value) : value) : `${value} ${shown(value)}`;
    },
  };
}

for (const holder of document.querySelectorAll("div.table")) {
  const { columns, rows } = JSON.parse(holder.querySelector("script").textContent);
  const isLong = rows.length > 15;
  jQuery(holder.querySelector("table")).DataTable({
    data: rows,
    columns: columns.map((each, at) => column(each, rows.map((row) => row[at]))),
    order: [],
    autoWidth: false,
    deferRender: true,
    paging: isLong,
    info: isLong,
    pageLength: 15,
    lengthMenu: [15, 50, 200],
    layout: isLong ? { topStart: "search", topEnd: "pageLength" } : { topStart: "search", topEnd: null },
  });
}
