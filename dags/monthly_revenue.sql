/*
description: Revenue by month, with each month's three best customers. Refunded orders do not count.
inputs: [shop.orders, shop.customers]
sla: 30m
*/
WITH spent AS (
    SELECT
        date_trunc('month', placed_at AT TIME ZONE 'UTC')::date AS month,
        currency,
        customer_id,
        count(*) AS orders,
        sum(amount) AS revenue
    FROM shop.orders
    WHERE status IS DISTINCT FROM 'refunded'
    GROUP BY 1, 2, 3
), ranked AS (
    SELECT
        spent.*,
        customers.name,
        row_number() OVER (
            PARTITION BY month, currency ORDER BY revenue DESC NULLS LAST, customer_id
        ) AS place
    FROM spent
    -- An order may load before its customer does, and must count all the same.
    LEFT JOIN shop.customers ON customers.id = spent.customer_id
)
SELECT
    month,
    currency,
    sum(orders)::bigint AS orders,
    count(customer_id) AS customers,
    sum(revenue)::numeric(18, 2) AS revenue,
    jsonb_agg(jsonb_build_object('id', customer_id, 'name', name, 'revenue', revenue) ORDER BY place)
        FILTER (WHERE place <= 3) AS top_customers
FROM ranked
GROUP BY month, currency
