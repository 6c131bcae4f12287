// The instance and its store rest on one copy of core, the adapter on the copy under `second`.
const { createRequire } = require('node:module');
const { orderManyTimes, print } = require('./job.cjs');

const requireSecond = createRequire(`${__dirname}/second/`);
const first = require('@onceward/core');
const second = requireSecond('@onceward/core');
const { memoryStore } = require('@onceward/store-memory');

async function main() {
  const store = memoryStore();
  const instances = [first, second].map((core) => core.createIdempotency({ store }));
  let charges = 0;
  const charge = (instance, amount) => instance.run({ name: 'charge', key: 'k', payload: amount }, () => ++charges);
  const results = [await charge(instances[0], 10), await charge(instances[1], 10)];
  const refusals = await Promise.all(instances.map((instance) => charge(instance, 99).catch((error) => error)));
  const recognisedBy = (error) => [first, second].map((core) => error instanceof core.IdempotencyError);
  print({
    distinct: first.IdempotencyError !== second.IdempotencyError,
    results,
    refusals: refusals.map(recognisedBy),
    otherError: recognisedBy(Object.assign(new Error('not ours'), { code: 'mismatch' })),
    http: await orderManyTimes(instances[0], requireSecond('@onceward/adapter-express').idempotent),
  });
}

main();
