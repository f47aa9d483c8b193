// DataTables takes titles and cells for HTML, so each is escaped.
const escaped = jQuery.fn.dataTable.util.escapeHtml;

function shown(value, type) {
  if (value === null) return "";
  if (type === "whole") return value.toLocaleString("en", { useGrouping: Math.abs(value) > 9999 });
  const size = Math.abs(value);
  return size && size < 0.001 ? value.toExponential(1) : size < 1000 && size ? value.toPrecision(3) : `${value}`;
}

function column({ title, type }) {
  const isText = type === "text";
  return {
    title: escaped(title),
    type: isText ? "string" : "num",
    searchable: isText || type === "whole",
    orderSequence: ["asc", "desc"],
    render: (value, use) => (use !== "display" ? (value ?? "") : isText ? escaped(value) : shown(value, type)),
  };
}

for (const holder of document.querySelectorAll("div.table")) {
  const { columns, rows } = JSON.parse(holder.querySelector("script").textContent);
  const isLong = rows.length > 15;
  jQuery(holder.querySelector("table")).DataTable({
    data: rows,
    columns: columns.map(column),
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
