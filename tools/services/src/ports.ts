import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/**
 * A loopback TCP port that stays this process's own until it exits, also while its server is down.
 * It lies below the range that the kernel hands out, and the UDP port of the same number is held as a lock
 * against other callers.
 */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(11_000, 32_000);
    const lock = createSocket('udp4').unref();
    try {
      await once(lock.bind(port, LOOPBACK), 'listening');
      const probe = createServer().listen(port, LOOPBACK);
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      return port;
    } catch (error) {
      lock.close();
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    }
  }
}
