import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import type { Plan } from '../cell.js';
import { cycle, readSamples } from '../payloads/samples.js';
import type { MakeApp } from './app.js';

export interface Meters {
  cpuMicros: number;
  executions: number;
}

export interface HttpServer {
  port(): Promise<number>;
  empty(): Promise<void>;
  meters(): Promise<Meters>;
}

export async function httpServer(plan: Plan): Promise<HttpServer> {
  const samples = readSamples(plan.samplesFile);
  const { makeApp }: { makeApp: MakeApp } = await import(`./${plan.cell.api}.js`);
  let executions = 0;
  const { server, empty } = await makeApp(plan, (sample, body) => {
    if (typeof body !== 'object') throw new Error('The route did not get a parsed body.');
    executions++;
    return cycle(samples, Number(sample)).result;
  });
  // Connections are idle during the other sides' turns.
  server.keepAliveTimeout = 600_000;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: async () => (server.address() as AddressInfo).port,
    empty: async () => empty?.(),
    async meters() {
      const { user, system } = process.cpuUsage();
      return { cpuMicros: user + system, executions };
    },
  };
}
