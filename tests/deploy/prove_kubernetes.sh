#!/bin/bash
# shellcheck disable=SC2154,SC2317
# Gives the manifests to a real API server and its controllers, in a network that has only loopback. There is no node,
# so the pods are admitted and never run; prove_image.sh runs their configurations.

need_from_conda etcd etcd
need_from_conda kube-apiserver kubernetes-server
need_from_conda kubectl kubernetes-client

state=$work/kubernetes-state
rm -rf "$state"
mkdir "$state"
cd "$state" || exit
export KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/cache
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
openssl genrsa -out accounts.key 2048

unshare --net bash -ec 'ip link set lo up; exec etcd --data-dir etcd' &
in_network=(nsenter --target $! --net)
eventually test -d etcd
"${in_network[@]}" kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir "$state" --token-auth-file tokens.csv \
  --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none --authorization-mode RBAC \
  --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://localhost \
  --service-account-key-file accounts.key --service-account-signing-key-file accounts.key &
kube() { "${in_network[@]}" kubectl "$@"; }
eventually test -s apiserver.key
kube config set-cluster prove --server https://127.0.0.1:6443 --certificate-authority apiserver.crt
kube config set-credentials admin --token "$token"
kube config set-context prove --cluster prove --user admin --namespace proxies
kube config use-context prove
patience=180 eventually kube get --raw /readyz
"${in_network[@]}" kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
  --controllers deployment,replicaset,statefulset,disruption,serviceaccount &

kube create namespace proxies
kube label namespace proxies pod-security.kubernetes.io/{enforce,warn}=restricted
apply() { kube apply --validate=strict --warnings-as-errors "$@"; }
apply_changed() { sed "$1" "$checkout/docker/kubernetes-queue.yaml" | apply --dry-run=server --filename -; }
names() { kube get "$1" --selector "app=$2" --output 'jsonpath={.items[*].metadata.name}'; }
guarded_pods() { kube get poddisruptionbudget "$1" --output 'jsonpath={.status.expectedPods}'; }

echo "        $(kube version | grep Server)" >&3
check "the server refuses a misspelt field" prints 'unknown field.*fsGrop' apply_changed s/fsGroup:/fsGrop:/
check "and a pod that is not restricted" prints 'violate PodSecurity' apply_changed /allowPrivilegeEscalation/d
check "it accepts kubernetes.yaml with no warning" apply --filename "$checkout/docker/kubernetes.yaml"
check "and kubernetes-queue.yaml beside it" apply --filename "$checkout/docker/kubernetes-queue.yaml"
check "the Deployment's three pods are admitted" eventually prints '^(culvert-\S+( |$)){3}$' names pods culvert
check "so are the StatefulSet's" eventually prints '^(culvert-queue-[012]( |$)){3}$' names pods culvert-queue
check "each of those claims a volume" prints '^(queue-culvert-queue-[012]( |$)){3}$' names pvc culvert-queue
for app in culvert culvert-queue; do
  check "the disruption budget $app covers its own three pods" eventually prints '^3$' guarded_pods $app
done
kube scale statefulset culvert-queue --replicas 2
check "a replica is scaled away" eventually prints '^culvert-queue-0 culvert-queue-1$' names pods culvert-queue
check "and its volume has no owner to be deleted with" \
  fails prints ownerReferences kube get pvc queue-culvert-queue-2 --output yaml

# Without etcd, an API server takes long to stop in order.
jobs -p | xargs kill -KILL
wait
rm -rf "$state"
