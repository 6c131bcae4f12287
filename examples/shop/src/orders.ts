import type { Database } from 'better-sqlite3';

export interface Basket {
  item: string;
  quantity: number;
  cents: number;
}

export interface Order extends Basket {
  id: number;
  payment: number;
}

export const PRICES_IN_CENTS = new Map([
  ['Teapot', 3200],
  ['Mug', 1200],
  ['Sencha', 900],
  ['Kettle', 4500],
]);

export const BASKET_RULE = `Send an "item" (${[...PRICES_IN_CENTS.keys()].join(', ')}) and a "quantity" from 1 to 99.`;

export function parseBasket(body: { item?: unknown; quantity?: unknown } = {}): Basket | undefined {
  const { item } = body;
  // Forms send numbers as text.
  const quantity = typeof body.quantity === 'string' ? Number(body.quantity) : body.quantity;
  if (typeof item !== 'string' || typeof quantity !== 'number') return undefined;
  const price = PRICES_IN_CENTS.get(item);
  if (price === undefined || !Number.isInteger(quantity) || quantity < 1 || quantity > 99) return undefined;
  return { item, quantity, cents: price * quantity };
}

export function createOrdersTable(database: Database): void {
  database.exec(`CREATE TABLE IF NOT EXISTS orders (
    id INTEGER PRIMARY KEY, item TEXT, quantity INTEGER, cents INTEGER, payment INTEGER UNIQUE)`);
}

/** One order for each payment: saving it again returns the first. */
export function saveOrder(database: Database, basket: Basket, payment: number): Order {
  const sql = `INSERT INTO orders (item, quantity, cents, payment) VALUES (:item, :quantity, :cents, :payment)
    ON CONFLICT (payment) DO UPDATE SET payment = payment RETURNING *`;
  // Not `get`: it stops at the first row, before the commit that may yet fail.
  return database.prepare(sql).all({ ...basket, payment })[0] as Order;
}

export function findOrder(database: Database, id: string): Order | undefined {
  return database.prepare<[string], Order>('SELECT * FROM orders WHERE id = ?').get(id);
}

export function listOrders(database: Database): { count: number; latest: Order[] } {
  return {
    count: database.prepare('SELECT count(*) FROM orders').pluck().get() as number,
    latest: database.prepare<[], Order>('SELECT * FROM orders ORDER BY id DESC LIMIT 6').all(),
  };
}
