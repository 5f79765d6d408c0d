# For the metrics of `ringfault link watch`. The thresholds are the link doctor's defaults.
groups:
  - name: ringfault-links
    rules:
      # By the NIC's own count of bits, else by its speed, else as mlxlink reports it.
      - record: device:ringfault_link_pre_fec_ber:rate10m
        expr: >
          rate(ringfault_link_bit_errors_total[10m])
            / (rate(ringfault_link_bit_periods_total[10m]) > 0
               or 8 * ringfault_link_speed_bytes_per_second)
          or ringfault_link_pre_fec_ber

      - alert: LinkLosesFrames
        expr: >
          increase(ringfault_link_crc_errors_total[10m]) > 0
          or increase(ringfault_link_uncorrectable_codewords_total[10m]) > 0
          or increase(ringfault_link_symbol_errors_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} receives errors that FEC does not repair"

      - alert: LinkWentDown
        expr: >-
          increase(ringfault_link_link_downs_total[10m]) > 0
          or increase(ringfault_link_carrier_down_changes_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} lost its link"

      # Healthy PAM4 ports reach 1e-7.
      - alert: LinkBerHigh
        expr: device:ringfault_link_pre_fec_ber:rate10m > 1.1e-7
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} has a pre-FEC BER above 1e-7"

      - alert: LinkErrorsDoubled
        expr: >
          increase(ringfault_link_bit_errors_total[6h])
            > 2 * (increase(ringfault_link_bit_errors_total[6h] offset 1d) >= 100)
          and count_over_time(ringfault_link_bit_errors_total[6h] offset 1d)
            > 0.9 * count_over_time(ringfault_link_bit_errors_total[6h])
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} corrects twice as much as a day ago"

      # A dark lane may be unused; one in use takes the link down.
      - alert: LinkLightNearFloor
        expr: >
          (ringfault_link_rx_power_dbm > -30)
            < ignoring (lane, limit) group_left () (ringfault_link_rx_power_dbm_limit{limit="low_alarm"} < 0) + 2
          unless ignoring (lane) ringfault_link_module_optical == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} receives within 2 dB of its module's floor"

      - alert: LinkModuleHot
        expr: ringfault_link_temperature_celsius > 70 < 125
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The module of {{ $labels.device }} on {{ $labels.instance }} is above 70 C"

      - alert: LinkWatchNotRecording
        expr: >
          ringfault_link_watch_store_up == 0
          or ringfault_link_watch_ports == 0
          or time() - ringfault_link_watch_last_sample_timestamp_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The link watch on {{ $labels.instance }} is not saving samples"
