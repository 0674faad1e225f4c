// Pan and zoom by mouse, touch and keyboard, for the map and the image viewer.

const ZOOM_STEP = 1.5;
const PAN_STEP_PIXELS = 80;
const MAX_TAP_DISTANCE_PIXELS = 4;
const PAN_DIRECTIONS = {ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1]};

/** Maps a content point to the element's pixels: `point * scale + [x, y]`. */
export class Viewport {
  scale = 1;
  x = 0;
  y = 0;
  #element;
  #options;
  #contentBox = [0, 0, 1, 1];
  #fittedBox = this.#contentBox; // null once the user has panned or zoomed
  #pointers = new Map();
  #tap = null;

  /**
   * @param options.maxScale The zoom limit.
   * @param options.maxFitScale The zoom limit of `fitBox`.
   * @param options.padding The margin around a fitted box, in pixels.
   * @param options.capturesWheel Whether the wheel zooms while the element has no focus.
   * @param options.onChange Called after every change of the transform.
   * @param options.onTap Called with the target and the point of a click that is not a drag.
   */
  constructor(element, options) {
    this.#element = element;
    this.#options = options;
    element.onpointerdown = (event) => this.#startDrag(event);
    element.onpointermove = (event) => this.#continueDrag(event);
    element.onpointerup = element.onpointercancel = (event) => this.#endDrag(event);
    element.addEventListener('wheel', (event) => this.#handleWheel(event), {passive: false});
    for (const button of element.parentElement.querySelectorAll('[data-zoom]')) {
      button.onclick = () => this.handleKey(button.dataset.zoom);
    }
    new ResizeObserver(() => this.#fittedBox && this.fitBox(this.#fittedBox)).observe(element);
  }

  /** Set the extent of the content, as `[left, top, right, bottom]`, and show all of it. */
  setContent(box) {
    this.#contentBox = box;
    this.fitBox(box);
  }

  fitBox(box) {
    this.scale = this.#computeFitScale(box);
    this.#centerBox(box);
    this.#fittedBox = box;
  }

  /** Pan to `box` if its center is out of view. */
  revealBox(box) {
    const [x, y] = this.project([(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]);
    const {clientWidth, clientHeight} = this.#element;
    if (x < 0 || y < 0 || x > clientWidth || y > clientHeight) this.#centerBox(box);
  }

  project([x, y]) {
    return [x * this.scale + this.x, y * this.scale + this.y];
  }

  /** Zoom for `+`, `-` and `0`, and pan for the arrow keys. Return whether `key` is one of them. */
  handleKey(key) {
    const center = [this.#element.clientWidth / 2, this.#element.clientHeight / 2];
    if (key in PAN_DIRECTIONS) this.#pan(...PAN_DIRECTIONS[key].map((sign) => sign * PAN_STEP_PIXELS));
    else if (key === '+' || key === '=') this.#zoom(ZOOM_STEP, center);
    else if (key === '-') this.#zoom(1 / ZOOM_STEP, center);
    else if (key === '0') this.fitBox(this.#contentBox);
    else return false;
    return true;
  }

  #computeFitScale([left, top, right, bottom]) {
    const {padding, maxFitScale} = this.#options;
    const width = Math.max(this.#element.clientWidth - 2 * padding, 1);
    const height = Math.max(this.#element.clientHeight - 2 * padding, 1);
    return Math.min(width / (right - left), height / (bottom - top), maxFitScale);
  }

  #centerBox([left, top, right, bottom]) {
    const [x, y] = this.project([(left + right) / 2, (top + bottom) / 2]);
    this.#pan(this.#element.clientWidth / 2 - x, this.#element.clientHeight / 2 - y);
  }

  /** Move the content, but keep a part of it at the center of the element. */
  #pan(deltaX, deltaY) {
    const [left, top, right, bottom] = this.#contentBox.map((edge) => edge * this.scale);
    const centerX = this.#element.clientWidth / 2, centerY = this.#element.clientHeight / 2;
    this.x = Math.min(Math.max(this.x + deltaX, centerX - right), centerX - left);
    this.y = Math.min(Math.max(this.y + deltaY, centerY - bottom), centerY - top);
    this.#fittedBox = null;
    this.#options.onChange();
  }

  #zoom(factor, [x, y]) {
    const minScale = this.#computeFitScale(this.#contentBox) / ZOOM_STEP;
    const scale = Math.min(Math.max(this.scale * factor, minScale), this.#options.maxScale);
    const growth = scale / this.scale - 1;
    this.scale = scale;
    this.#pan((this.x - x) * growth, (this.y - y) * growth);
  }

  #getPoint({clientX, clientY}) {
    const {left, top} = this.#element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #handleWheel(event) {
    const hasFocus = document.activeElement === this.#element;
    if (!(this.#options.capturesWheel || hasFocus || event.ctrlKey)) return;
    event.preventDefault();
    this.#zoom(Math.exp(-event.deltaY / 400), this.#getPoint(event));
  }

  #startDrag(event) {
    if (event.button !== 0) return;
    const point = this.#getPoint(event);
    this.#tap = this.#pointers.size ? null : {target: event.target, point};
    this.#pointers.set(event.pointerId, point);
    this.#element.setPointerCapture(event.pointerId);
  }

  #continueDrag(event) {
    const previous = this.#pointers.get(event.pointerId), point = this.#getPoint(event);
    if (!previous) return;
    if (this.#tap && measureDistance(this.#tap.point, point) <= MAX_TAP_DISTANCE_PIXELS) return;
    this.#tap = null;
    this.#pointers.set(event.pointerId, point);
    const pivot = [...this.#pointers.values()].find((other) => other !== point);
    if (pivot) this.#zoom(measureDistance(point, pivot) / (measureDistance(previous, pivot) || 1), pivot);
    else this.#pan(point[0] - previous[0], point[1] - previous[1]);
  }

  #endDrag(event) {
    this.#pointers.delete(event.pointerId);
    if (this.#tap && event.type === 'pointerup') this.#options.onTap(this.#tap.target, this.#tap.point);
    this.#tap = null;
  }
}

export function measureDistance([x1, y1], [x2, y2]) {
  return Math.hypot(x2 - x1, y2 - y1);
}
