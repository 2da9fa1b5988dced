// What a narrow screen needs: equations and tables that are whole, and a drawer that gets out of the way.
"use strict";

(() => {
  const SMALLEST_SCALE = 0.7;

  // MathJax cannot break lines. So shrink an equation to fit, or else say that it scrolls.
  function fitEquation(block) {
    const frame = block.querySelector("mjx-container");
    const formula = frame?.querySelector("mjx-math");
    if (!formula || !frame.clientWidth) return;
    formula.style.fontSize = "";
    const scale = (frame.clientWidth - 4) / formula.getBoundingClientRect().width;
    if (scale < 1) formula.style.fontSize = `${100 * Math.max(scale, SMALLEST_SCALE)}%`;
    block.classList.toggle("scrolls", frame.scrollWidth > frame.clientWidth + 1);
  }

  function fitTable(frame) {
    // scrollWidth is rounded to whole pixels, and would hide a table that is just too wide.
    const width = (element) => element.getBoundingClientRect().width;
    const overflows = () => width(frame.querySelector(":scope > table")) > width(frame) + 0.5;
    frame.classList.remove("tight", "scrolls");
    frame.classList.toggle("tight", overflows());
    frame.classList.toggle("scrolls", overflows());
  }

  // This also fires once at the start, and when a fold opens.
  function onResize(blocks, fit) {
    const observer = new ResizeObserver((changes) =>
      requestAnimationFrame(() => changes.forEach((change) => fit(change.target))),
    );
    blocks.forEach((block) => observer.observe(block));
  }

  window.addEventListener("load", async () => {
    await window.MathJax?.startup?.promise;
    await document.fonts.ready;
    onResize(document.querySelectorAll("article div.math"), fitEquation);
    onResize(document.querySelectorAll("article :has(> table)"), fitTable);
  });

  document.addEventListener("click", (event) => {
    event.target.closest("dialog a[href^='#']")?.closest("dialog").close();
  });
})();
