import type { AddressInfo, Server } from 'node:net';
import { type NodeProcess, startProcess } from '@onceward/services';

export const LOOPBACK = '127.0.0.1';

export function startChild<Settings, Ready = unknown>(
  file: URL,
  settings: Settings,
  execArgv: string[] = [],
): Promise<NodeProcess<Ready>> {
  return startProcess<Ready>(file, { CHILD_SETTINGS: JSON.stringify(settings) }, execArgv);
}

/** In a child: what `startChild` was given. */
export function childSettings<Settings>(): Settings {
  return JSON.parse(process.env.CHILD_SETTINGS as string);
}

/** In a child: serves on a free loopback port, and tells the parent which. */
export function announce(server: Server): void {
  server.listen({ port: 0, host: LOOPBACK, backlog: 4096 }, () =>
    process.send?.((server.address() as AddressInfo).port),
  );
}
