// Pagination, which keeps the size of the DOM independent of the number of images.

import {formatNumber} from './format.js';

export class Pager {
  pageIndex = 0;
  #element;
  #pageSize;

  /** `element` holds an `<output>` and two buttons with `data-step`. */
  constructor(element, pageSize, render) {
    this.#element = element;
    this.#pageSize = pageSize;
    for (const button of element.querySelectorAll('button')) {
      button.onclick = () => {
        if (button.ariaDisabled === 'true') return;
        this.pageIndex += Number(button.dataset.step);
        render();
        const section = element.closest('section');
        if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
      };
    }
  }

  /** Update the controls for a list of `itemCount` items, and return the indices on this page. */
  selectIndices(itemCount) {
    const lastIndex = Math.max(Math.ceil(itemCount / this.#pageSize) - 1, 0);
    this.pageIndex = Math.min(this.pageIndex, lastIndex);
    const start = this.pageIndex * this.#pageSize;
    const end = Math.min(start + this.#pageSize, itemCount);
    const [first, last, total] = [start + 1, end, itemCount].map(formatNumber);
    this.#element.querySelector('output').value = itemCount ? `${first}–${last} of ${total}` : '';
    // A button with the `disabled` attribute would lose the focus.
    const [previous, next] = this.#element.querySelectorAll('button');
    previous.ariaDisabled = this.pageIndex === 0;
    next.ariaDisabled = this.pageIndex === lastIndex;
    previous.hidden = next.hidden = lastIndex === 0;
    return Array.from({length: end - start}, (_, offset) => start + offset);
  }
}
