# The expected results are model-labelled, and are those under mode: Enforce.
cases:
- name: request-for-the-issued-revision
  owner: {status: {revision: 3, conditions: [{type: Issuing, status: "True"}]}}
  create:
    metadata:
      name: web-3
      annotations: {cert-manager.io/certificate-revision: "3"}
      ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: "1", controller: true}]
  expect: conflict
- name: request-for-an-older-revision
  owner: {status: {revision: 10, conditions: [{type: Issuing, status: "True"}]}}
  create:
    metadata:
      name: web-9
      annotations: {cert-manager.io/certificate-revision: "9"}
      ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: "1", controller: true}]
  expect: conflict
- name: request-after-the-issuance-failed
  owner: {status: {revision: 3, conditions: [{type: Issuing, status: "False"}]}}
  create:
    metadata:
      name: web-4
      annotations: {cert-manager.io/certificate-revision: "4"}
      ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: "1", controller: true}]
  expect: conflict
- name: request-with-no-issuance
  owner: {status: {revision: 3}}
  create:
    metadata:
      name: web-4
      annotations: {cert-manager.io/certificate-revision: "4"}
      ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: "1", controller: true}]
  expect: conflict
- name: request-of-a-deleted-certificate
  create:
    metadata:
      name: web-4
      annotations: {cert-manager.io/certificate-revision: "4"}
      ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: "1", controller: true}]
  expect: conflict
- name: first-request
  owner: {status: {conditions: [{type: Issuing, status: "True"}]}}
  create:
    metadata:
      name: web-1
      annotations: {cert-manager.io/certificate-revision: "1"}
      ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: "1", controller: true}]
  expect: lands
- name: request-for-the-next-revision
  owner: {status: {revision: 9, conditions: [{type: Issuing, status: "True"}]}}
  create:
    metadata:
      name: web-10
      annotations: {cert-manager.io/certificate-revision: "10"}
      ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: "1", controller: true}]
  expect: lands
- name: request-restored-from-a-backup
  owner: {status: {revision: 3}}
  user: system:serviceaccount:velero:velero
  create:
    metadata:
      name: web-3
      annotations: {cert-manager.io/certificate-revision: "3"}
      ownerReferences: [{apiVersion: cert-manager.io/v1, kind: Certificate, name: web, uid: "1", controller: true}]
  expect: ignored
- name: request-of-no-certificate
  create:
    metadata:
      name: web-1
      annotations: {cert-manager.io/certificate-revision: "1"}
  expect: ignored
