import { execFile, execFileSync } from 'node:child_process';
import { chownSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { tempDir } from './cleanup.js';
import { freePort, LOOPBACK } from './ports.js';
import { programPath } from './programs.js';
import { type Server, type ServerPlan, startServer } from './server.js';

async function ping(url: string): Promise<void> {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 3000 });
  await client.connect();
  await client.query('SELECT 1').finally(() => client.end());
}

/** Postgres and PgBouncer refuse to run as root, so root runs them as `nobody`. */
async function place(label: string): Promise<Pick<ServerPlan, 'port' | 'url' | 'dir' | 'user' | 'probe'>> {
  const port = await freePort();
  const url = `postgres://postgres@${LOOPBACK}:${port}/postgres`;
  const dir = tempDir(label);
  const nobody = (flag: string): number => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  const user = process.getuid?.() === 0 ? { uid: nobody('-u'), gid: nobody('-g') } : undefined;
  if (user) chownSync(dir.path, user.uid, user.gid);
  return { port, url, dir, user, probe: () => ping(url) };
}

/** A Postgres server with its default durability (fsync on). `args` are further arguments, such as `-c name=value`. */
export async function startPostgres({ args = [] }: { args?: string[] } = {}): Promise<Server> {
  const program = realpathSync(programPath('postgres'));
  const plan = await place('postgres');
  await promisify(execFile)(
    join(dirname(program), 'initdb'),
    ['--pgdata=data', '--username=postgres', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync'],
    { cwd: plan.dir.path, ...plan.user },
  );
  const settings = [
    `port=${plan.port}`,
    `listen_addresses=${LOOPBACK}`,
    'unix_socket_directories=',
    'max_connections=200',
    // Keeps shared memory in the data directory, where a killed server can't leak it.
    'dynamic_shared_memory_type=mmap',
  ];
  return startServer({
    ...plan,
    program,
    args: ['-D', 'data', ...settings.flatMap((setting) => ['-c', setting]), ...args],
    stopSignal: 'SIGQUIT',
  });
}

/** PgBouncer in transaction mode, with `poolSize` connections to `postgres`. */
export async function startPgBouncer(postgres: Pick<Server, 'port'>, { poolSize = 10 } = {}): Promise<Server> {
  const program = programPath('pgbouncer');
  const plan = await place('pgbouncer');
  const config = [
    '[databases]',
    `* = host=${LOOPBACK} port=${postgres.port} user=postgres`,
    '[pgbouncer]',
    `listen_addr = ${LOOPBACK}`,
    `listen_port = ${plan.port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    `default_pool_size = ${poolSize}`,
    'max_client_conn = 500',
    'server_login_retry = 1',
  ];
  writeFileSync(join(plan.dir.path, 'pgbouncer.ini'), `${config.join('\n')}\n`);
  return startServer({ ...plan, program, args: ['pgbouncer.ini'] });
}
