import { Idempotency, IdempotencyError, IdempotencyErrorCodes } from '@node-idempotency/core';
import { MemoryStorageAdapter } from '@node-idempotency/storage-adapter-memory';
import { RedisStorageAdapter } from '@node-idempotency/storage-adapter-redis';
import type { Plan } from '../cell.js';
import type { Caller, Work } from './side.js';

export interface NodeIdempotency {
  peer: Idempotency;
  empty?(): void;
}

export async function openNodeIdempotency({ cell, address }: Plan): Promise<NodeIdempotency> {
  if (cell.store === 'memory') {
    const storage = new MemoryStorageAdapter();
    return { peer: new Idempotency(storage), empty: () => void Object.assign(storage, new MemoryStorageAdapter()) };
  }
  const storage = new RedisStorageAdapter({ url: address });
  await storage.connect();
  return { peer: new Idempotency(storage) };
}

export async function nodeIdempotencyCaller(plan: Plan, work: Work): Promise<Caller> {
  const { peer, empty } = await openNodeIdempotency(plan);
  return {
    async call(key, body, index) {
      const request = { method: 'POST', path: '/orders', headers: { 'idempotency-key': key }, body };
      const stored = await peer.onRequest(request);
      if (stored) return stored.body;
      const result = await work(index);
      await peer.onResponse(request, { body: result });
      return result;
    },
    isInProgress: (error) =>
      error instanceof IdempotencyError && error.code === IdempotencyErrorCodes.REQUEST_IN_PROGRESS,
    empty,
  };
}
