# Run `prefect deploy --all` in this folder, with a worker started by
# `prefect worker start --pool regrow --type process --limit 1`. Paths in parameters must be absolute.
name: regrow

# The flows come from the installed package, so a worker has nothing to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "."

deployments:
  - name: regrow
    entrypoint: regrow.flows.train.train
    description: Train a first version, or retrain in full from the stored rows.
    parameters:
      model: "{{ $PWD }}/artifacts/model"
    work_pool: &pool
      name: regrow
      job_variables:
        # A worker's process imports Prefect before regrow can turn its telemetry off.
        env:
          DO_NOT_TRACK: "1"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
          PREFECT_SERVER_ANALYTICS_ENABLED: "false"

  - name: regrow
    entrypoint: regrow.flows.update.update
    description: Take in the inbox's labelled rows, and publish if the gates pass.
    parameters:
      model: "{{ $PWD }}/artifacts/model"
    schedules:
      - cron: "*/15 * * * *"
    work_pool: *pool

  - name: regrow
    entrypoint: regrow.flows.discover.discover
    description: Search the unlabelled files for new faults, and raise an event for each.
    parameters:
      model: "{{ $PWD }}/artifacts/model"
    schedules:
      - cron: "5 * * * *"
    work_pool: *pool
