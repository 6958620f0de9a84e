# Balances the API servers of a Kubernetes control plane. TLS passes through, so clients' certificates reach them.

upstreams:
  apiservers:
    servers:
      - {name: cp1, address: "${KUBE_API_1:-127.0.0.11:6443}"}
      - {name: cp2, address: "${KUBE_API_2:-127.0.0.12:6443}"}
      - {name: cp3, address: "${KUBE_API_3:-127.0.0.13:6443}"}
    health:
      http: /readyz
      tls: {verify: false} # for the check alone
      interval: ${CHECK_INTERVAL:-2s}
      timeout: 5s

listeners:
  kubernetes:
    listen: ${KUBE_LISTEN:-127.0.0.1:6443}
    idle_timeout: 4h
    pipeline:
      - forward: {to: apiservers}
