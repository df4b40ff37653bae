# App Engine's flexible environment, from the Dockerfile. See docs/operating/deploying.md: this has never been deployed.
# Fill in the words in capitals, the App's from set-up's app.env. Put no secret here: `google-secret:` names
# one in Secret Manager.
runtime: custom
env: flex

env_variables:
  PULLWRIGHT_APP_ID: APP_ID
  PULLWRIGHT_CLIENT_ID: CLIENT_ID
  # With no mode the bot is live, and with no features it has them all.
  PULLWRIGHT_MODE: "MODE"
  PULLWRIGHT_FEATURES: "FEATURES"
  PULLWRIGHT_ADMINS: "ADMINS"
  PULLWRIGHT_PUBLIC_URL: https://PROJECT.REGION_ID.r.appspot.com
  PULLWRIGHT_STORAGE_URL: gs://BUCKET
  PULLWRIGHT_PRIVATE_KEY: google-secret:pullwright-private-key
  PULLWRIGHT_WEBHOOK_SECRET: google-secret:pullwright-webhook-secret
  PULLWRIGHT_CLIENT_SECRET: google-secret:pullwright-client-secret
  PULLWRIGHT_DATABASE_URL: google-secret:pullwright-database-url

# Puts the database's socket under /cloudsql.
beta_settings:
  cloud_sql_instances: PROJECT:REGION:INSTANCE

# Most of the work is no request, so scaling by load would misjudge it. Any number of instances is safe.
manual_scaling:
  instances: 1

resources:
  cpu: 1
  memory_gb: 2
  disk_size_gb: 20

# A restart would not mend the database, so only readiness asks it.
liveness_check:
  path: /healthz
  check_interval_sec: 30
  timeout_sec: 10
  failure_threshold: 4

readiness_check:
  path: /readyz
  check_interval_sec: 10
  timeout_sec: 9
  failure_threshold: 2
  app_start_timeout_sec: 300
