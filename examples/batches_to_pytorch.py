"""Train on balanced, shuffled batches. The balanced data set is never built."""

import torch
from sklearn.datasets import make_classification

from gpuimb.over_sampling import SMOTE

device = "cuda" if torch.cuda.is_available() else "cpu"
X, y = make_classification(20_000, 16, weights=[0.97], class_sep=1.5, random_state=0)
X, y = torch.tensor(X, dtype=torch.float32, device=device), torch.tensor(y, device=device)

model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 2))
optimiser = torch.optim.Adam(model.to(device).parameters(), lr=0.01)
plan = SMOTE(random_state=0).plan(X, y)
for epoch in range(3):
    for rows, labels in plan.batches(X, 512, shuffle=True, random_state=epoch):
        loss = torch.nn.functional.cross_entropy(model(rows), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")
