// Serves as each kind of worker: fetches ?url=, and reports when that is over.
const over = fetch(new URLSearchParams(location.search).get('url'), { mode: 'no-cors' }).catch(() => {});
self.onconnect = ({ ports }) => over.then(() => ports[0].postMessage(''));
self.oninstall = (event) => event.waitUntil(over);
over.then(() => self.postMessage?.(''));
