import { DataPointType, MetricReader } from '@opentelemetry/sdk-metrics';

/** Reads the counters on demand, for the page. In production, use a Prometheus or OTLP exporter in its place. */
export class CounterReader extends MetricReader {
  /** Each counter's value in this process, summed over its attributes. */
  async totals(): Promise<Record<string, number>> {
    const totals: Record<string, number> = {};
    const { resourceMetrics } = await this.collect();
    for (const { metrics } of resourceMetrics.scopeMetrics) {
      for (const metric of metrics) {
        if (metric.dataPointType !== DataPointType.SUM) continue;
        const { name } = metric.descriptor;
        for (const { value } of metric.dataPoints) totals[name] = (totals[name] ?? 0) + value;
      }
    }
    return totals;
  }

  protected override async onForceFlush(): Promise<void> {}
  protected override async onShutdown(): Promise<void> {}
}
