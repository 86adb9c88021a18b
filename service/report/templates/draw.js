// Each chart is drawn in a task of its own, so that the text can be read meanwhile.
for (const holder of document.querySelectorAll(".plot")) {
  setTimeout(() => {
    const { data, layout } = JSON.parse(holder.dataset.figure);
    const shared = {
      showlegend: false,
      margin: { l: 10, r: 14, t: 8, b: 10 },
      font: { family: "system-ui, sans-serif", size: 12, color: "#39424c" },
    };
    Plotly.newPlot(holder, data, { ...shared, ...layout }, { responsive: true, displayModeBar: false });
  });
}
