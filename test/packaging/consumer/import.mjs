import { main } from './job.cjs';

await main((name) => import(name));
