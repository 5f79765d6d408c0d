# All that a job needs to take its own bad node out. RBAC cannot limit a patch to some fields, so
# an admission policy does (Kubernetes 1.30 or later).
apiVersion: v1
kind: Namespace
metadata:
  name: ringfault
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringfault
  namespace: ringfault
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ringfault-cordon
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ringfault-cordon
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ringfault-cordon
subjects:
  - kind: ServiceAccount
    name: ringfault
    namespace: ringfault
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ringfault-cordon
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: ringfault
      expression: request.userInfo.username == 'system:serviceaccount:ringfault:ringfault'
  variables:
    - name: health
      expression: "'sagemaker.amazonaws.com/node-health-status'"
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
    - name: notes
      expression: object.metadata.?annotations.orValue({})
    - name: oldNotes
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    - message: a job may cordon a node, but not uncordon it
      expression: >-
        object.spec.?unschedulable.orValue(false) || !oldObject.spec.?unschedulable.orValue(false)
    - message: a job may set only ringfault's label, and ask HyperPod for a replacement
      expression: >-
        variables.oldLabels.all(key, key in variables.labels) &&
        variables.labels.all(key, key == 'ringfault/suspect' ||
          variables.labels[?key] == variables.oldLabels[?key] ||
          (key == variables.health && variables.labels[key] == 'UnschedulablePendingReplacement'))
    - message: a job may set only ringfault's annotation
      expression: >-
        variables.oldNotes.all(key, key in variables.notes) &&
        variables.notes.all(key, key == 'ringfault/reason' ||
          variables.notes[?key] == variables.oldNotes[?key])
    - message: a job may change nothing else of a node
      expression: >-
        object.spec.?taints == oldObject.spec.?taints &&
        object.spec.?providerID == oldObject.spec.?providerID &&
        object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ringfault-cordon
spec:
  policyName: ringfault-cordon
  validationActions: [Deny]
