# The expected results are model-labelled, and are those under mode: Enforce.
kind: {statusSubresource: true}
cases:
- name: finished-job-runs-again
  stored: {status: {jobDeploymentStatus: Complete}}
  write: {status: {jobDeploymentStatus: Running}}
  expect: conflict
- name: success-becomes-a-failure
  stored: {status: {jobDeploymentStatus: Complete}}
  write: {status: {jobDeploymentStatus: Failed}}
  expect: conflict
- name: failed-job-is-reset
  stored: {status: {jobDeploymentStatus: Failed}}
  write: {status: {jobDeploymentStatus: null}}
  expect: conflict
- name: job-completes
  stored: {status: {jobDeploymentStatus: Running}}
  write: {status: {jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}}
  expect: lands
- name: failed-attempt-is-retried
  stored: {status: {jobDeploymentStatus: Running}}
  write: {status: {jobDeploymentStatus: Retrying, jobStatus: FAILED, failed: 1}}
  expect: lands
- name: retry-clears-the-status
  stored: {status: {jobDeploymentStatus: Retrying, jobStatus: FAILED, failed: 1}}
  write: {status: {jobDeploymentStatus: null, jobStatus: null}}
  expect: lands
- name: suspended-job-resumes
  generation: 2
  stored: {status: {jobDeploymentStatus: Suspended}}
  write: {status: {jobDeploymentStatus: null}}
  expect: lands
- name: finished-job-gets-an-invalid-spec
  generation: 2
  stored: {status: {jobDeploymentStatus: Complete}}
  write: {status: {jobDeploymentStatus: ValidationFailed}}
  expect: lands
