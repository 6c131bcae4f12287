import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';

class ReaderOnDemand extends MetricReader {
  protected async onForceFlush(): Promise<void> {}
  protected async onShutdown(): Promise<void> {}
}

/** Registers the real SDK. Gives a way to read how many requests it has counted as generated or replayed. */
export function turnMetricsOn(): () => Promise<number> {
  const reader = new ReaderOnDemand();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  return async (): Promise<number> =>
    (await reader.collect()).resourceMetrics.scopeMetrics
      .flatMap((scope) => scope.metrics)
      .filter(({ descriptor }) => /^idempotency\.requests\.(generated|replayed)$/.test(descriptor.name))
      .flatMap(({ dataPoints }) => dataPoints.map(({ value }) => Number(value)))
      .reduce((sum, value) => sum + value, 0);
}
