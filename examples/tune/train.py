"""A plain PyTorch script, which knows nothing of Foldwise. It learns three generated spirals."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--optimizer", choices=["adam", "sgd"], default="adam")
parser.add_argument("--momentum", type=float, default=0.9)
parser.add_argument("--epochs", type=int, default=24)
args = parser.parse_args()

torch.manual_seed(0)
labels, radius = torch.randint(3, (1500,)), torch.rand(1500)
angle = 2 * torch.pi * labels / 3 + 6 * radius + 0.3 * torch.randn(1500)
points = 2 * radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
train, validation = torch.arange(1500).split(1000)

model = nn.Sequential(
    nn.Linear(2, args.width),
    nn.ReLU(),
    nn.Linear(args.width, args.width),
    nn.ReLU(),
    nn.Linear(args.width, 3),
)
optimizer: torch.optim.Optimizer
if args.optimizer == "adam":
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
else:
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=args.momentum)

for epoch in range(1, args.epochs + 1):
    for batch in train[torch.randperm(len(train))].split(50):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(points[batch]), labels[batch]).backward()
        optimizer.step()
    with torch.no_grad():
        logits = model(points[validation])
    loss = nn.functional.cross_entropy(logits, labels[validation])
    accuracy = (logits.argmax(dim=1) == labels[validation]).float().mean()
    print(f"epoch {epoch}: val_loss={loss:.4f}, accuracy {accuracy:.1%}")
