rules:
  - fault: shop.currency
    currency: KRW
