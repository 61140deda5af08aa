SELECT month, currency, orders, customers, revenue
FROM marts.monthly_revenue
WHERE month > (SELECT max(month) FROM marts.monthly_revenue) - make_interval(months => {{ params.months | int }})
ORDER BY month, currency
