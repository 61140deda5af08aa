# A release waits a week, in which most malicious ones are withdrawn. Security updates do not wait.
version: 2
updates:
  - package-ecosystem: github-actions
    directories: [/, /.github/actions/*]
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    groups:
      actions: {patterns: ["*"]}

  - package-ecosystem: uv
    directory: /
    schedule: {interval: weekly}
    cooldown: {default-days: 7}
    groups:
      # Apart from the rest, because a new Airflow migrates its database.
      airflow: {patterns: ["apache-airflow*"]}
      python: {patterns: ["*"], exclude-patterns: ["apache-airflow*"], update-types: [minor, patch]}

  - package-ecosystem: terraform
    directory: /terraform/modules/platform
    schedule: {interval: monthly}
    cooldown: {default-days: 7}
    groups:
      providers: {patterns: ["*"]}
