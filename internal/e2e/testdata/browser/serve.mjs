// Serves the working directory, and a few paths that misbehave. It prints "up PORT".
import { createServer } from 'node:http';
import { readFile } from 'node:fs/promises';

const server = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, 'http://localhost');
  const reply = (status, headers, body) => response.writeHead(status, headers).end(body);
  if (pathname === '/redirect') return reply(302, { location: searchParams.get('to') });
  if (pathname === '/download') return reply(200, { 'content-disposition': `attachment; filename="${searchParams.get('name')}"` }, 'a,b\n1,2\n');
  if (pathname === '/slow') return setTimeout(() => reply(200, {}, 'late answer'), 300);
  if (pathname === '/never') return;
  if (searchParams.has('isolated')) response.setHeader('cross-origin-opener-policy', 'same-origin');
  try {
    reply(200, { 'content-type': pathname.endsWith('.js') ? 'text/javascript' : 'text/html; charset=utf-8' }, await readFile('.' + pathname));
  } catch {
    reply(404, {}, 'no such page');
  }
});
server.listen(process.env.PORT || 0, '127.0.0.1', () => console.log(`up ${server.address().port}`));
